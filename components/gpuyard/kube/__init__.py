"""The Kubernetes API: what must be read or waited for between resources."""
