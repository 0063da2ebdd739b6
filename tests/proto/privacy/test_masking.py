import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from flight_recorder_proto.privacy.masking import is_email, mask_identifier, mask_text, needs_masking
from flight_recorder_proto.privacy.ordinary_names import is_ordinary_name
from tests.support.secrets import CORE, EMAIL, SECRETS

PIECES = [
    *SECRETS.values(),
    EMAIL,
    "token",
    "=",
    ": ",
    '"',
    "'",
    "@",
    "://",
    "\n",
    " ",
    "[masked:jwt]",
    "\ud800",
]
MIXTURES = st.lists(st.sampled_from(PIECES) | st.text(max_size=4), max_size=8).map("".join)


@pytest.mark.parametrize("mask", [mask_text, mask_identifier])
@pytest.mark.parametrize("kind", SECRETS)
def test_a_secret_is_replaced_by_its_rules_name(mask, kind):
    masked = mask(f"before {SECRETS[kind]}\nafter")
    assert CORE not in masked
    assert masked.startswith("before ") and masked.endswith("\nafter") and "[masked:" in masked


@pytest.mark.parametrize(
    "form",
    [
        "x-api-key:{}",
        "SECRET_KEY_BASE={}",
        "DB_PASS={}",
        "Basic {}==",
        "postgres://app:a/{}@db/orders",
        "app:{}@db.example.com/orders",
        "/work/app:{}@db:5432",
        "dsn=app:{}@tcp(db:3306)/orders",
        "app:{}@10.0.0.7",
        "next=login%3Fpassword%3D{}",
        "https://api.example.com/bot123456789:{}0123456789abcde/getMe",
        "https://hooks.slack.com/commands/T01/123/{}",
        "https://discord.com/api/v10/webhooks/1234567890/{}",
        "https://acme.webhook.office.com/webhookb2/1a-2b@3c-4d/IncomingWebhook/{}/5e-6f",
        "wss://Mainnet.Infura.io:443/ws/v3/{}",
        "https://eth-mainnet.g.alchemy.com/nft/v3/{}/getNFTs",
        "https://a-b.quiknode.pro/{}/",
        "https://maker.ifttt.com/trigger/door/with/key/{}",
        "https://hooks.zapier.com/hooks/catch/123/{}/",
        "sk-hynix-quarterly-{}",
    ],
)
def test_other_ways_to_write_a_secret(form):
    masked = mask_identifier(form.format(CORE))
    assert CORE not in masked and mask_identifier(masked) == masked


def test_what_surrounds_a_secret_is_kept():
    assert (
        mask_text(SECRETS["url_credentials"]) == "postgres://[masked:url_credentials]@db.example.com/orders"
    )
    assert mask_text("Authorization: " + SECRETS["bearer"]) == "Authorization: Bearer [masked:bearer_token]"
    assert mask_text(f"mail {EMAIL} today") == "mail [masked:email] today"


@pytest.mark.parametrize(
    "text",
    [
        "assets/icon@2x.png",
        "docs/risk-assessment-for-the-second-quarter.md",
        "src/auth/token.py",
        "claude-3-5-sonnet@20240620",
        "node_modules/@scope/package@1.2.3/index.js",
        "arn:aws:secretsmanager:eu-west-1:1:secret:orders",
        "https://example.com/post?token=[masked:query]&page=2",
        "npm:left-pad@1.3.0/index.js",
        "library/python:3.11@sha256:" + "12" * 32,
        "max_tokens=100",
        "tests_pass=42",
        "reports/sk-hynix-q3-2026-hbm3e-results.md",
        "https://example.com/news/sk-Telecom-Announces-New-5G-Centre",
        "docs/task-admin-dashboard-design-notes.md",
        "risk-or-reward-in-the-bond-market.pdf",
        "models/hf_" + "AutoModelForCausalLM.py",
        "npm_" + "installDependencies.sh",
        "kotlin_api_reference_for_beginners.md",
        "github_" + "pat_rotation_guide_for_admins.md",
        "ASIA" + "PACIFICREVENUE2026.xlsx",
        "src/surveyJavascript.test.ts",
        "docs/bearer authentication.md",
        "https://docs.infura.io/api/networks/ethereum-json-rpc-methods",
        "src/sk-learn-compatible-estimators.py",
        "https://example.com:8080/@scope/package",
        "sha256:" + "ab" * 32,
    ],
)
def test_ordinary_text_is_untouched(text):
    assert mask_text(text) == text


@pytest.mark.parametrize(
    ("prefix", "alphabet", "length"),
    [
        ("hf_", string.ascii_letters, 34),
        ("sk-", string.ascii_letters + string.digits + "-_", 22),
        ("sk-", "0123456789abcdef", 32),
        ("sk_" + "test_", string.ascii_letters + string.digits, 24),
        ("ASIA", string.ascii_uppercase + "234567", 16),
    ],
)
def test_a_random_key_does_not_pass_for_words(prefix, alphabet, length):
    chance = random.Random(1)
    keys = (prefix + "".join(chance.choices(alphabet, k=length)) for _ in range(5000))
    assert not list(filter(is_ordinary_name, keys))


def test_a_key_that_someone_chose_is_masked():
    assert mask_text("sk-" + "our-gateway-master-key-2") == "[masked:api_key]"
    assert mask_text("Bearer " + "letmeinplease") == "Bearer [masked:bearer_token]"


def test_an_identifier_may_look_like_an_address():
    assert mask_identifier("git@example.com:team/repo.git") == "git@example.com:team/repo.git"
    assert is_email(EMAIL) and is_email("zoë@exämple.org")
    assert not is_email("usr_42") and not is_email(f"see {EMAIL}")


@given(MIXTURES)
def test_masking_twice_changes_nothing(text):
    for mask in (mask_text, mask_identifier):
        assert mask(mask(text)) == mask(text)


@given(MIXTURES, st.binary(max_size=3), st.binary(max_size=3))
def test_the_screen_misses_nothing_whatever_surrounds_it(text, before, after):
    assert mask_text(text) == text or needs_masking(before + text.encode("utf-8", "surrogatepass") + after)


@pytest.mark.parametrize("unit", ["eyJ", "a", "://a:", "-----BEGIN "])
def test_text_that_makes_a_backtracking_engine_hang_is_masked(unit):
    assert CORE not in mask_text(unit * 300_000 + " " + SECRETS["github"])
