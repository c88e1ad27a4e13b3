"""What a site amounts to: RKE2 configs, Helm values and manifests. Nothing here has an effect."""
