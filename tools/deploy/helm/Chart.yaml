apiVersion: v2
name: weir
description: One pipeline of Weir, the selective Kafka replicator
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.25.0-0"
keywords: [kafka, replication]
