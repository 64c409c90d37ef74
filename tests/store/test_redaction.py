import pytest

from deconfound.store.redaction import redact


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ({"path": "s3://key:se/cret@bucket/a.csv"}, {"path": "s3://bucket/a.csv"}),
        (["https://host/v1?api-key=abc&x=1"], ["https://host/v1?api-key=...&x=1"]),
        (
            {"engine_args": {"hf_token": "abc", "token": "abc"}},
            {"engine_args": {"hf_token": "...", "token": "..."}},
        ),
    ],
)
def test_credentials_are_not_stored(given, stored):
    assert redact(given) == stored


def test_ordinary_settings_are_stored_as_they_are():
    settings = {"max_tokens": 5, "api_key_env": "KEY", "base_url": "http://127.0.0.1:8000/v1", "cache": False}
    assert redact(settings) == settings
