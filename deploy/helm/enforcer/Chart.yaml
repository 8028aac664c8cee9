apiVersion: v2
name: enforcer
description: Makes data contracts on Kafka binding.
type: application
version: 0.3.0
appVersion: "0.3.0"
kubeVersion: ">=1.25.0-0"
