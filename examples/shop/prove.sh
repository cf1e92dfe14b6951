#!/usr/bin/env bash
# Proves the shop's money logic, with `wsctl listen` in front of it. Run it as:
#   wsctl sandbox run --provider walletshield -- examples/shop/prove.sh
set -euo pipefail
: "${SANDBOX_KEY_FILE:?Run this under 'wsctl sandbox run', so that it cannot touch a real profile.}"
shop=$(realpath "$(dirname "$0")/shop.py") shop_port=${SHOP_PORT:-3000} listen_port=${LISTEN_PORT:-8080}
address=0x2222222222222222222222222222222222222222
python3 -c 'import standardwebhooks' || { echo 'The shop needs `pip install standardwebhooks`.' >&2; exit 2; }
trap 'kill $(jobs -p)' EXIT

wsctl forwards enable "http://127.0.0.1:$shop_port/wsctl"
FORWARD_SECRET=$(wsctl keys export forward-secret)
export FORWARD_SECRET
(cd "$WSCTL_HOME" && exec python3 "$shop" "$shop_port" 2>shop.log) &
wsctl listen --port "$listen_port" --sync-every 0 >"$WSCTL_HOME/listen.log" &
for port in "$shop_port" "$listen_port"; do
    curl -s --retry 30 --retry-delay 1 --retry-connrefused -o /dev/null "http://127.0.0.1:$port/healthz"
done

wsctl smoke --receiver "http://127.0.0.1:$listen_port/$SANDBOX_PROVIDER/webhook" --key-file "$SANDBOX_KEY_FILE" \
    --address $address --balance-cmd "curl -fsS http://127.0.0.1:$shop_port/balances/$address" "$@"
