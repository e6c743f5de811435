import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelbridge.masking import MASK, Masker

SECRET = "Zx9" * 12
masker = Masker()

CREDENTIALS = [
    *(
        f"<{prefix}{SECRET}>"
        for prefix in ("sk-", "sk-ant-api03-", "lsv2_pt_", "ghp_", "hf_", "gsk_", "xoxb-", "sk_live_")
    ),
    "<AKIA" + "ZX9Z" * 4 + ">",
    f"<AIza{SECRET[:35]}>",
    f"<eyJ{SECRET}.eyJ{SECRET}.{SECRET}>",
    f"Bearer <{SECRET}>",
    "Authorization: Basic <Wng5Olp4OQ==>",
    "Cookie: <sid=Zx9; theme=dark>",
    "postgres://app:<Zx9@!>@db.test/shop",
    "redis://:<Zx9>@cache.test",
    "https://api.test/v1?api_key=<Zx9>&page=2",
    "export OPENAI_API_KEY=<Zx9>",
    "{'password': '<Zx9 Zx9>', 'user': 'shop'}",
    '{"client_secret": "<Zx9\\"Zx9>", "max_tokens": 5}',
    '{\\"access_token\\": \\"<Zx9>\\"}',
    "password: <Zx9Zx9Zx9>",
    "password: <correcthorsebattery>",
    "Server=db;Pwd=<Zx9!>;",
    "https://<hooks.slack.com/services/T000/B000/Zx9Zx9Zx9Zx9Zx9>",
    f"<-----BEGIN RSA PRIVATE KEY-----\n{SECRET}\nZx9=\n-----END RSA PRIVATE KEY----->",
    f"<-----BEGIN PRIVATE KEY-----\n{SECRET}>",
]
ORDINARY = [
    "The task-management-dashboard-for-teams project has a risk-assessment-and-mitigation-plan.",
    "01a2d6e8-ee86-7649-9b8a-85201d400d6e 9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08",
    "call_Zx9Zx9Zx9Zx9Zx9Zx9Zx9Zx9 chatcmpl-Zx9Zx9Zx9Zx9Zx9Zx9Zx9Zx9",
    "I forgot my password: can you help? The bearer of this token is welcome. Secret: the sauce.",
    "https://shop.test:8443/users/me@example.test?next_page_token=abc123&max_tokens=50",
    "client = Client(api_key=os.environ['KEY'], token=None)",
    '{"max_tokens": 100, "next_page_token": "abc123", "token_usage": {"total_tokens": 5}}',
    "密码是什么 🔑 PWD=/srv/app",
]


@pytest.mark.parametrize("marked", CREDENTIALS)
@pytest.mark.parametrize("before", ["", "see\n", "密钥"])
def test_only_the_secret_is_replaced_in_text_and_in_json(marked, before):
    start, end = marked.index("<"), marked.rindex(">")
    text = f"{before}{marked[:start]}{marked[start + 1 : end]}{marked[end + 1 :]}\n."
    expected = f"{before}{marked[:start]}{MASK}{marked[end + 1 :]}\n."
    assert masker.text(text) == expected
    assert json.loads(masker.json({"nested": [text]})) == {"nested": [expected]}


@pytest.mark.parametrize("text", ORDINARY)
def test_ordinary_text_ids_and_hashes_are_left_alone(text):
    assert masker.text(text) == text
    assert json.loads(masker.json([text])) == [text]


def test_values_are_masked_by_the_name_they_go_under():
    secret = {"api_key": "a", "X-Api-Key": "a", "Authorization": "a", "dbPassword": 1234, "token": "a", "pwd": "a"}
    kept = {
        "max_tokens": 5,
        "password": None,
        "has_secret": True,
        "page_token": "a",
        "key": "a",
        "properties": {"password": {"type": "string", "description": "The password."}},
    }
    nested = {"credentials": {"type": "service_account", "values": ["a"]}}
    assert json.loads(masker.json(secret | kept | nested)) == (
        dict.fromkeys(secret, MASK) | kept | {"credentials": {"type": MASK, "values": [MASK]}}
    )


def test_headers_given_as_pairs():
    headers = [["X-Api-Key", "a"], ["accept", "a"], ["password", "email"]]
    assert json.loads(masker.json(headers)) == [["X-Api-Key", MASK], *headers[1:]]


FRAGMENTS = st.sampled_from(
    ["password", "Token", "bearer", " ", "\t", "\n", '"', "'", "\\", ":", "=", "://", "@", "sk-", SECRET, "cookie", "a"]
)


@given(st.lists(FRAGMENTS, max_size=9).map("".join))
def test_the_quick_scan_of_json_misses_nothing_that_masking_would_change(text):
    assert json.loads(masker.json(text)) == masker.text(text)


def test_a_mask_function_that_raises_withholds_the_value():
    assert Masker(lambda text: 1 / 0).text("private") == MASK
