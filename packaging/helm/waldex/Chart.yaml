apiVersion: v2
name: waldex
description: Keeps search indexes equal to joins of Postgres tables
type: application
version: 0.2.0
appVersion: 0.2.0
# For a Job's podFailurePolicy.
kubeVersion: ">=1.26.0-0"
