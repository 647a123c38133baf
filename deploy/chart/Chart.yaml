apiVersion: v2
name: statemill
description: Turns raw Terraform state into JSON state, and publishes both to HCP Terraform
type: application
version: 0.1.0
# For the sleep action in a preStop hook.
kubeVersion: ">=1.30.0-0"
