"""Pieces of PromQL that the panels share."""

HOSTS = 'job="$job",instance=~"$instance"'
ROOT = 'id="/"'


def series(family: str, *matchers: str) -> str:
    return f"{family}{{{','.join([HOSTS, *matchers])}}}"


def rate(family: str, *matchers: str) -> str:
    return f"rate({series(family, *matchers)}[$__rate_interval])"


def one_each(expression: str) -> str:
    """After a rename, one id can have two label sets for a while."""
    return f"topk by (instance, id) (1, {expression})"


def gauge(family: str, *matchers: str) -> str:
    return one_each(series(family, *matchers))


def highest(family: str) -> str:
    """Covers the whole step, so that a peak stays in sight however far one zooms out."""
    return one_each(f"max_over_time({series(family)}[$__rate_interval])")


WORKLOADS = gauge("cgstat_workload_info")


def of_workloads(expression: str, workloads: str = WORKLOADS) -> str:
    """Names each workload, and leaves out the cgroups around and inside it, which repeat it."""
    return f"({expression}) * on (instance, id) group_left (kind, workload, uid, user) {workloads}"


def of_containers(expression: str) -> str:
    """Adds the owner to a series that has a container's ID, and so outlives its cgroup."""
    states = gauge("cgstat_container_state")
    return f"({expression}) * on (instance, id) group_left (uid, user) {states}"


def of_all(expression: str) -> str:
    """For what no two cgroups repeat. One that is no workload goes by its pod, or else its id."""
    joined = f'label_join({expression}, "workload", "/", "namespace", "pod", "id")'
    others = f'label_replace({joined}, "workload", "$1$2", "workload", "([^/]+/[^/]+)/.*|/*(/.*)")'
    return f"{of_workloads(expression)} or on (instance, id) {others}"


def with_owner(expression: str, wording: str = " of $1") -> str:
    """Adds `owner` for the legend, which cannot leave out a word when there is no user."""
    for label in ("uid", "user"):
        expression = f'label_replace({expression}, "owner", "{wording}", "{label}", "(.+)")'
    return expression


def top(named: str, combine: str = "sum") -> str:
    return with_owner(f"topk($top, {combine} by (instance, kind, workload, uid, user) ({named}))")


def top_workloads(expression: str, combine: str = "sum") -> str:
    return top(of_workloads(expression), combine)


def top_containers(expression: str) -> str:
    named = f"sum by (instance, name, uid, user) ({of_containers(expression)})"
    return with_owner(f"topk($top, {named})")
