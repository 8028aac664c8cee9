from datetime import timedelta

import click
import pytest
from click.testing import CliRunner

from enforcer.cli.incident import resume
from enforcer.cli.options import TimeParam, with_settings
from enforcer.cli.settings_file import read_settings
from enforcer.errors import EnforcerError
from enforcer.kafka.properties import check_properties


def settings_from(*arguments, **environment):
    @click.command()
    @with_settings
    def command(settings):
        return settings

    words = list(map(str, arguments))
    options = {"env": environment, "standalone_mode": False, "catch_exceptions": False}
    return CliRunner().invoke(command, words, **options).return_value


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path):
    file = tmp_path / "settings.yaml"
    file.write_text(
        "bootstrap: file:1\nnamespace: file\ninstance-id: 007\nmask_key: a key from the file\n"
    )
    settings = settings_from(
        *("--config", file, "--bootstrap", "flag:1"),
        ENFORCER_BOOTSTRAP="variable:1",
        ENFORCER_NAMESPACE="variable",
    )
    assert (settings.bootstrap, settings.namespace) == ("flag:1", "variable")
    assert (settings.instance_id, settings.mask_key) == ("007", b"a key from the file")


def test_a_relays_file_also_serves_resume_whose_wait_is_another(tmp_path):
    (file := tmp_path / "settings.yaml").write_text("wait: true\n")
    for flags, seconds in (([], 30), (["--wait", "5s"], 5)):
        context = resume.command.make_context("resume", ["orders", "--config", str(file), *flags])
        assert timedelta(seconds=seconds) in context.params.values()


def test_kafka_properties_come_from_three_places_and_stay_out_of_repr(tmp_path):
    file = tmp_path / "client.properties"
    text = (
        "# mine\r\nbootstrap.servers = b:1\r\nlinger.ms=1\r\nclient.rack=a\r\nsasl.password=x\r\n"
    )
    file.write_bytes(text.encode("utf-8-sig"))
    settings = settings_from(
        "--kafka-config", file, "-X", "linger.ms=3", ENFORCER_KAFKA__SASL_PASSWORD="s=cret"
    )
    assert settings.bootstrap == "b:1"
    assert settings.kafka == {"linger.ms": "3", "client.rack": "a", "sasl.password": "s=cret"}
    assert "s=cret" not in repr(settings)


def test_a_quoted_property_is_refused(tmp_path):
    (tmp_path / "client.properties").write_text('sasl.password="x"')
    with pytest.raises(EnforcerError, match=":1: remove the quotes"):
        settings_from("--kafka-config", tmp_path / "client.properties")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("bootstrp: a", ":1: unknown setting 'bootstrp'; did you mean bootstrap"),
        ("namespace: a\nnamespace: b", ":2: namespace is set twice"),
        ("bootstrap: [a, b]", ":1: a setting takes one plain value"),
        ("mask_key: 'secret", "not valid YAML"),
    ],
)
def test_a_bad_settings_file_is_explained(tmp_path, text, cause):
    (tmp_path / "settings.yaml").write_text(text)
    with pytest.raises(EnforcerError, match=cause) as caught:
        settings_from("--config", tmp_path / "settings.yaml")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "pair", ["acks=1", "topic.acks=0", "isolation.level=read_uncommitted", "transactional.id=x"]
)
def test_a_property_that_breaks_a_promise_is_refused(pair):
    with pytest.raises(EnforcerError, match="cannot be changed"):
        check_properties({"acks": "all"} | dict([pair.split("=")]))


def test_times_are_utc_unless_they_say_otherwise():
    assert TimeParam().convert("1970-01-02", None, None) == 86_400_000
    assert TimeParam().convert("1970-01-01T02:00+01:00", None, None) == 3_600_000


@pytest.mark.parametrize(
    ("text", "cause"),
    [("```yaml\nwait: true\n```\n", "fence"), ("role:\xa0all\nwait: true\n", "no-break space")],
)
def test_a_pasted_settings_file_is_told_its_fault(tmp_path, text, cause):
    (file := tmp_path / "settings.yaml").write_text(text, "utf-8")
    with pytest.raises(EnforcerError, match=cause):
        read_settings(file, ["role", "wait"])
