"""The policy rules, which the pack and `gpuyard check` both run."""
