"""A Typer command that prints every page of a WalletShield list with httpx."""

import json
import os

import httpx
import typer


def main(url: str):
    params = {"limit": 1000}
    with httpx.Client(headers={"Authorization": f"Bearer {os.environ['PEER_API_KEY']}"}) as client:
        while True:
            page = client.get(url, params=params).raise_for_status().json()
            for item in page["data"]:
                print(json.dumps(item))
            if not page["has_more"]:
                return
            params["cursor"] = page["next_cursor"]


typer.run(main)
