from benchmarks.harness import compare, peer
from tests.support import DATA

RUNS = 15


def run(bench):
    def offline(case, command, env=None):
        compare(case, bench.time(command, RUNS, env), "empty Typer command", bench.time(peer("empty"), RUNS))

    with bench.sandbox() as sandbox:
        offline("`--help`", "--help")
        offline("`deliveries retry --help`", "deliveries retry --help")
        words = {"_WSCTL_COMPLETE": "complete_bash", "COMP_WORDS": "wsctl deliveries list -p ", "COMP_CWORD": "4"}
        offline("tab completion of profiles", "", words)
        for provider in ("walletshield", "waas"):
            offline(f"`verify --vector`, {provider}", f"verify --vector {DATA}/vectors/{provider}.json")
        offline("`transfers list`, empty inbox", "transfers list")
        one_request = bench.time(peer("pager", f"{sandbox.base_url}/v1/webhook-endpoints"), RUNS)
        for command in ("webhooks list", "deliveries list", "smoke", "status"):
            compare(f"`{command}`", bench.time(command, RUNS), "Typer and one httpx request", one_request)
