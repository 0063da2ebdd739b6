"""Made-up secrets of each kind that the recorder masks. `CORE` is the part that must never be seen."""

CORE = "Zq7Xw2Lk9Vb4Nm6Rt8Yp"
_LONG = CORE + "3Hs5Jd1Fg0Ca7Ue2Wi4Ko"

SECRETS = {
    "openai": "sk-" + _LONG,
    "anthropic": "sk-" + "ant-api03-" + _LONG,
    "github": "gh" + "p_" + _LONG,
    "slack": "xox" + "b-1234567890-" + _LONG,
    "google": "AI" + "za" + _LONG,
    "stripe": "sk_" + "live_" + _LONG,
    "bearer": "Bearer " + _LONG,
    "basic": "Authorization: Basic " + _LONG,
    "jwt": "ey" + "JhbGciOiJIUzI1NiJ9." + _LONG + "." + _LONG,
    "cookie": "Cookie: theme=dark; sid=" + CORE,
    "private_key": "-----BEGIN RSA " + "PRIVATE KEY-----\n" + _LONG + "\n-----END RSA " + "PRIVATE KEY-----",
    "url_credentials": "postgres://app:" + CORE + "@db.example.com/orders",
    "signed_url": "https://files.example.com/a.txt?X-Amz-" + "Signature=" + CORE,
    "assignment": "pass" + "word=" + CORE,
    "json": '{"api_' + 'key": "' + CORE + '"}',
    "flag": "--to" + "ken " + CORE,
}
EMAIL = CORE + "@example.com"
