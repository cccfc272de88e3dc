"""Credentials in command lines and messages."""

import pytest

from algofit.core.redaction import REDACTED, hash_secrets, redact_command, redact_text

SECRET = "sw0rdf1sh42abcdef"


@pytest.mark.parametrize(
    "command",
    [
        "env PASSWORD=@@ solve {instance}",
        "env 'DB_PASSWORD=two @@' solve {instance}",
        "solve --api-key=@@ {instance}",
        "solve --password @@ {instance}",
        "solve -key @@ {instance}",
        "docker run -e GITHUB_TOKEN=@@ image {instance}",
        "docker run --env=AWS_SECRET_ACCESS_KEY=@@ image {instance}",
        "solve postgres://user:@@@localhost/db {instance}",
        "solve 'http://localhost/run?x={x}&access_token=@@&y=1' {instance}",
        "curl -H 'Authorization: Basic @@' -T {instance}",
        "curl --header='X-Api-Key: @@' -T {instance}",
        "curl -u user:@@ -T {instance}",
        """curl -d '{"password": "@@"}' -T {instance}""",
        "sh -c 'TOKEN=@@ solve {instance} --secret \"@@\"'",
        "mysql -u root -p@@ {instance}",
        "solve 'Server=db;Pwd=@@;' {instance}",
        "solve --license @@ {instance}",
        "solve ghp_@@ {instance}",
    ],
)
def test_redact_command_with_credential_removes_it_idempotently(command):
    actual = redact_command(command.replace("@@", SECRET))
    assert SECRET not in actual
    assert REDACTED in actual
    assert "{instance}" in actual
    assert redact_command(actual) == actual


@pytest.mark.parametrize(
    "command",
    [
        'sort --key 2  "{instance}"',
        "llm --max-tokens 1000 --tokenizer=wordpiece --token {token} {instance}",
        "llm --eos-token </s> --token-dropout 0.15 --secret-bits 128 {instance}",
        "db --sort-key timestamp --primary-key=customer_id {instance}",
        f"solve --key {__file__} {{instance}}",
        "solve --password-file /run/credentials --passes 12345678 {instance}",
        "docker run -u 1000:1000 -p 8080:8080 image http://localhost:80/a@b {instance}",
    ],
)
def test_redact_command_without_credential_returns_same_text(command):
    assert redact_command(command) == command


def test_redact_command_short_password_replaces_only_that_argument():
    assert (
        redact_command("solve --password 1 --level 1") == f"solve --password {REDACTED} --level 1"
    )


def test_redact_text_environment_secret_is_replaced(monkeypatch):
    monkeypatch.setenv("API_TOKEN", SECRET)
    monkeypatch.setenv("DATABASE_URL", "postgres://user:hunter2@localhost/db")
    monkeypatch.setenv("PWD", "/some/directory")
    actual = redact_text(f"{SECRET} and hunter2 in /some/directory")
    assert actual == f"{REDACTED} and {REDACTED} in /some/directory"


def test_hash_secrets_different_values_give_different_hashes():
    assert hash_secrets(["a", "--token", "one"]) != hash_secrets(["a", "--token", "two"])
