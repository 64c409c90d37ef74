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


def test_a_field_of_the_data_may_have_a_secrets_name():
    settings = {"task": {"examples": [{"token": "cat"}]}, "data": {"test": {"columns": {"token": "word"}}}}
    assert redact(settings) == settings


@pytest.mark.parametrize(
    "uri",
    [
        "https://HUSH@h/v1",
        "https://h/v1?key=HUSH",
        "abfs://c@a/x?sv=1&sig=HUSH",
        "s3://b?api_key=HUSH&token=HUSH",
    ],
)
def test_every_secret_of_a_uri_goes(uri):
    assert "HUSH" not in redact(uri)
    assert redact("abfs://c@a/x?sv=1") == "abfs://c@a/x?sv=1"
