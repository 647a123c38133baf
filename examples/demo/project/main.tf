# Terraform 1.15.5 wrote first.tfstate from this with nodes = 1, and second.tfstate with nodes = 2
# and generation = 2. schemas.json is `terraform providers schema -json`. Nothing here is a real secret.
terraform {
  required_providers {
    random = { source = "hashicorp/random", version = "3.9.0" }
  }
}

variable "nodes" { default = 1 }
variable "generation" { default = 1 }

resource "random_pet" "node" {
  count  = var.nodes
  prefix = "web"
}

resource "random_password" "database" {
  length  = 20
  special = false
  keepers = { generation = var.generation }
}

output "nodes" {
  value = random_pet.node[*].id
}

output "database_password" {
  value     = random_password.database.result
  sensitive = true
}
