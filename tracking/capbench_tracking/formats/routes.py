"""Addresses within MLflow's pages."""


def run_route(experiment: str, run: str) -> str:
    return f"#/experiments/{experiment}/runs/{run}"


def runs_route(experiment: str) -> str:
    """The list of an experiment's runs."""
    return f"#/experiments/{experiment}/runs?workflowType=machine_learning"


def description_route(experiment: str) -> str:
    """The one page that shows an experiment's description unfolded, from MLflow 3.18 on.

    It names no tab, because older servers lack that one. Each then opens its own first tab.
    """
    return f"#/experiments/{experiment}?workflowType=genai"
