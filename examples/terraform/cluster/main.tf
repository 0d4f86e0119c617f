# Registers one cluster, with its labels. Destroying it takes the cluster out of the fleet: see docs/clusters.md.

terraform {
  required_version = ">= 1.11"
  required_providers {
    aws = { source = "hashicorp/aws", version = ">= 6.46" }
  }
}

variable "deployment" {
  description = "The deployment's name."
  type        = string
  default     = "tokenwheel"
}

variable "name" {
  description = "The cluster's name in tokenwheel."
  type        = string
}

variable "labels" {
  description = "What selectors choose it by."
  type        = map(string)
  default     = {}
}

variable "kubeconfig" {
  description = "How tokenwheel logs in. It is kept out of the state and the plan."
  type        = string
  sensitive   = true
  ephemeral   = true
}

variable "kubeconfig_revision" {
  description = "Raise it to store the kubeconfig again."
  type        = number
  default     = 1
}

resource "aws_secretsmanager_secret" "this" {
  name = "${var.deployment}/clusters/${var.name}"
  tags = { for key, value in var.labels : "label:${key}" => value }
  # A secret that waits to be deleted would keep the name from being registered again.
  recovery_window_in_days = 0
}

resource "aws_secretsmanager_secret_version" "this" {
  secret_id                = aws_secretsmanager_secret.this.id
  secret_string_wo         = var.kubeconfig
  secret_string_wo_version = var.kubeconfig_revision
}
