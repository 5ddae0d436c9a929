apiVersion: v2
name: rarefed
description: The coordinator or one hospital of an encrypted federation
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
