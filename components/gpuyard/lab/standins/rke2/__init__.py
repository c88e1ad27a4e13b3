"""Stands in for the rke2 program. It runs on the lab's hosts, with Debian's Python and nothing of gpuyard's."""
