apiVersion: v2
name: wherry
description: Durable Temporal workflows for importing, migrating and running VMs on Kubernetes
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
