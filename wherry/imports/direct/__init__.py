"""What a `Direct` transfer makes in the cluster: claims, and a pod that holds them."""
