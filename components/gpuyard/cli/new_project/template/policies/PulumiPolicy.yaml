description: Stops the mistakes that cost a GPU cluster days
runtime:
  name: python
  options:
    virtualenv: ../.venv
