"""TLS and SASL, against the broker's own listeners for them."""

import pytest
from confluent_kafka.admin import (
    ScramCredentialInfo,
    ScramMechanism,
    UserScramCredentialUpsertion,
)

from tests.services import PASSWORD, self_signed
from tests.support import SAMPLE, assert_refused, cli

pytestmark = pytest.mark.kafka


@pytest.fixture(scope="module")
def ways_in(broker):
    """For each, the address and the client's settings."""
    scram = ScramCredentialInfo(ScramMechanism.SCRAM_SHA_512, 4096)
    user = UserScramCredentialUpsertion("ticks", scram, PASSWORD.encode())
    broker.admin().alter_user_scram_credentials([user])["ticks"].result()
    trust = {"ssl.ca.location": broker.certificate}
    own = {"ssl.certificate.location": broker.certificate, "ssl.key.location": broker.key}
    login = {"security.protocol": "SASL_SSL", "sasl.username": "ticks", "sasl.password": PASSWORD}
    return {
        "TLS": (broker.tls_address, {"security.protocol": "SSL", **trust, **own}),
        "PLAIN": (broker.sasl_address, {"sasl.mechanism": "PLAIN", **trust, **login}),
        "SCRAM": (broker.sasl_address, {"sasl.mechanism": "SCRAM-SHA-512", **trust, **login}),
    }


def flags(folder, address, settings):
    config = folder / "client.properties"
    config.write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    return ["--kafka", address, "--kafka-config", config]


@pytest.mark.parametrize("way", ["TLS", "PLAIN", "SCRAM"])
def test_ticks_go_in_and_signals_come_out(broker, ways_in, way, topic, tmp_path):
    options = flags(tmp_path, *ways_in[way])
    assert cli("publish", SAMPLE, "--to-topic", topic, *options).returncode == 0
    done = cli("run", "--from-topic", topic, "--until-end", "--to-topic", f"{topic}-out", *options)
    assert sorted(done.stdout.splitlines()) == sorted(cli("run", SAMPLE).stdout.splitlines())
    assert len(broker.messages(f"{topic}-out")) == len(done.stdout.splitlines()) - 1 > 0


@pytest.mark.parametrize("way", ["PLAIN", "SCRAM"])
@pytest.mark.parametrize("call", [["run", "--from-topic"], ["publish", SAMPLE, "--to-topic"]])
def test_a_wrong_password_is_one_line_that_does_not_show_it(ways_in, way, call, topic, tmp_path):
    address, settings = ways_in[way]
    options = flags(tmp_path, address, settings | {"sasl.password": "mistyped"})
    done = cli(*call, topic, *options, "--kafka-timeout", "3s")
    assert_refused(done, 1, "Authentication failed")
    assert "mistyped" not in done.stderr


def test_a_broker_that_is_not_trusted_is_refused(ways_in, topic, tmp_path):
    address, settings = ways_in["TLS"]
    options = flags(tmp_path, address, settings | {"ssl.ca.location": self_signed(tmp_path)[0]})
    done = cli("run", "--from-topic", topic, *options, "--kafka-timeout", "3s")
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "certificate verify failed" in line


def test_plain_text_to_a_tls_listener_points_at_the_protocol(broker, topic):
    done = cli("run", "--from-topic", topic, "--kafka", broker.tls_address, "--kafka-timeout", "3s")
    assert done.returncode == 1
    (line,) = done.stderr.splitlines()
    assert "security.protocol" in line
