"""The IAM role under which agents on EKS log in to a hub on EKS."""

import hashlib

from klusterlet.api.spec import AwsIrsa
from klusterlet.plan.inputs import Inputs


def irsa_of(inputs: Inputs) -> AwsIrsa | None:
    return inputs.registration.registration_driver.aws_irsa if inputs.driver == "awsirsa" else None


def _account_and_name(cluster_arn: str) -> tuple[str, str]:
    return cluster_arn.split(":")[4], cluster_arn.rpartition("/")[2]


def role_suffix(irsa: AwsIrsa) -> str:
    parts = (*_account_and_name(irsa.hub_cluster_arn), *_account_and_name(irsa.managed_cluster_arn))
    return hashlib.md5("#".join(parts).encode(), usedforsecurity=False).hexdigest()


def account_annotations(inputs: Inputs) -> dict[str, str]:
    if not (irsa := irsa_of(inputs)):
        return {}
    account, _ = _account_and_name(irsa.managed_cluster_arn)
    return {"eks.amazonaws.com/role-arn": f"arn:aws:iam::{account}:role/ocm-managed-cluster-{role_suffix(irsa)}"}
