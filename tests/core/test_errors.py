import configparser

from rxtrading.core.errors import EXTRAS
from tests.support import ROOT


def test_a_missing_extras_message_names_the_packages_of_setup_cfg():
    setup = configparser.ConfigParser()
    setup.read(ROOT / "setup.cfg")
    listed = {name: text.split() for name, text in setup["options.extras_require"].items()}
    del listed["test"], listed["lint"], listed["peers"], listed["benchmark"]
    assert listed == EXTRAS
