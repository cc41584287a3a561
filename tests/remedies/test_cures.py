"""What `fix` changes, and how it decides that the change has helped."""

import os
import pty
import subprocess

import pytest

SAYS_REMOVED = "def __getattr__(name): raise AttributeError(f'`{name}` was removed in 2.0', name=None)"


@pytest.mark.parametrize("shop", ["uv", "pip"], indirect=True)
def test_the_plan_is_shown_carried_out_and_undone(skewed):
    assert "tensortriage fix" in skewed.fail("import caller")
    before = skewed.files()

    done = skewed.fix("--yes")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "gadget 1.0 -> 2.0\n  spring (absent) -> 1.0" in done.stdout
    assert skewed.versions() == {"caller": "1.0", "gadget": "2.0", "spring": "1.0"}
    assert skewed.works()
    assert not (skewed.site / "gadget" / "attic").exists()
    assert subprocess.run([skewed.python.with_name("gadget")]).returncode == 0

    for wheel in skewed.index.iterdir():
        wheel.unlink()
    assert skewed.fix("--undo").returncode == 0
    assert skewed.files() == before
    assert not (skewed.site / "spring").exists()
    assert skewed.fix("--undo").returncode == 1


def test_it_asks_at_a_terminal_and_changes_nothing_without_one(skewed):
    skewed.fail("import caller")
    done = skewed.fix(stdin=None, input="y\n")
    assert (done.returncode, skewed.works()) == (1, False)
    assert "gadget 1.0 -> 2.0" in done.stdout
    assert "--yes" in done.stdout
    for answer, status in ((b"\n", 1), (b"y\n", 0)):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        assert skewed.fix(stdin=terminal).returncode == status
        assert skewed.works() == (status == 0)
        os.close(keyboard)
        os.close(terminal)


def test_the_remedy_stays_out_of_the_event_and_the_program_is_not_run_again(skewed, hosts):
    skewed.write("caller_helper.py", f"open({str(hosts.folder / 'runs')!r}, 'a').write('x')")
    skewed.fail("import caller_helper\nimport caller")
    assert skewed.fix(hosts.only_event()["id"][:8], "--yes").returncode == 0
    assert (hosts.folder / "runs").read_text() == "x"
    assert str(skewed.python) not in str(hosts.only_event())
    assert "tensortriage fix" not in str(hosts.only_event())


def test_an_install_that_was_mended_meanwhile_is_left_alone(skewed):
    skewed.fail("import caller")
    skewed.install("gadget==2.0", "spring")
    assert "run the program again" in skewed.refusal()


def test_a_plan_that_does_not_help_is_taken_back(shop):
    shop.release("gadget", "1.0", "")
    shop.release("gadget", "2.0", "")
    shop.release("caller", "1.0", "from gadget import new", "gadget>=2")
    shop.install("caller", "gadget==1.0")
    shop.fail("import caller")
    assert "`import caller` still fails" in shop.refusal()
    assert shop.fix("--undo").returncode == 1


@pytest.mark.parametrize(
    ("old", "new", "use"),
    [
        ("def spin(): pass", "", "from gadget import spin"),
        ("def spin(): pass", "", "import gadget\ndef go(): gadget.spin()"),
        ("spin = 1", SAYS_REMOVED, "import gadget\ndef go(): gadget.spin"),
        ("def spin(fast=0): pass", "def spin(): pass", "import gadget\ndef go(): gadget.spin(fast=1)"),
        ("def spin(top, rate=0): pass", "def spin(top, rate): pass", "import gadget\ndef go(): gadget.spin(1)"),
        (
            "class Top:\n def __init__(self): self.rate = 1",
            "class Top: pass",
            "import gadget\ndef go(): gadget.Top().rate",
        ),
    ],
)
def test_it_goes_back_below_the_release_that_lost_a_name(shop, old, new, use):
    for version, code in (("1.0", old), ("1.1", old), ("2.0", new), ("2.1", new)):
        shop.release("gadget", version, code)
    shop.install("gadget")
    shop.plug_in("spinner", f"def go(): pass\n{use}\ngo()", "gadget")
    shop.fail()
    done = shop.fix("--yes")
    assert "Plan 1 was taken back" in done.stdout
    assert (done.returncode, shop.versions(), shop.works()) == (0, {"gadget": "1.1"}, True)


@pytest.mark.parametrize("use", ["from gadget import spin\ndef go(): pass", "import gadget\ndef go(): gadget.spin()"])
def test_the_caller_is_upgraded_where_the_provider_must_stay(shop, use):
    shop.release("gadget", "1.0", "def spin(): pass")
    shop.release("gadget", "2.0", "")
    shop.release("caller", "1.0", use, "gadget>=1")
    shop.release("caller", "1.1", "def go(): 'No spin is needed.'", "gadget>=1")
    shop.install("gadget", "caller==1.0")
    shop.write("requirements.txt", "gadget>=2")
    shop.fail("import caller\ncaller.go()")
    assert shop.fix("--yes").returncode == 0
    assert (shop.versions(), shop.works()) == ({"caller": "1.1", "gadget": "2.0"}, True)


def test_it_goes_back_to_what_last_worked(shop):
    for version, code in (("1.0", "def spin(): pass"), ("1.1", "def spin(): pass"), ("2.0", "")):
        shop.release("gadget", version, code)
        shop.release("bystander", version, "")
    shop.install("gadget==1.0", "bystander==1.0")
    assert shop.run("import gadget\ngadget.spin()").returncode == 0
    shop.install("gadget==2.0", "bystander==2.0")
    shop.fail()
    assert shop.fix("--yes").returncode == 0
    assert shop.versions() == {"bystander": "2.0", "gadget": "1.0"}


def test_a_plug_in_gets_all_that_it_declares_and_imports(shop):
    for name in ("gadget", "spring", "unused"):
        shop.release(name, "1.0", "")
    shop.plug_in("new", "import gadget\nimport spring", "gadget\nspring\nunused")
    shop.fail()
    assert shop.fix("--yes").returncode == 0
    assert shop.versions() == {"gadget": "1.0", "spring": "1.0"}


def test_a_damaged_package_is_installed_afresh_and_undo_brings_the_damage_back(shop):
    shop.release("gadget", "1.0", {"gadget/__init__.py": "import gadget.core", "gadget/core.py": "a = 1"})
    shop.install("gadget")
    shop.release("gadget", "2.0", "")
    (shop.site / "gadget" / "core.py").unlink()
    shop.fail("import gadget")
    before = shop.files()
    assert shop.fix("--yes").returncode == 0
    assert (shop.versions(), shop.works()) == ({"gadget": "1.0"}, True)
    assert shop.fix("--undo").returncode == 0
    assert shop.files() == before


def test_a_package_that_lacks_two_requirements_gets_both(shop):
    for name in ("gadget", "spring"):
        shop.release(name, "1.0", "")
    shop.release("caller", "1.0", "import gadget\nimport spring", "gadget", "spring")
    shop.install("caller")
    shop.fail("import caller")
    assert (shop.fix("--yes").returncode, shop.works()) == (0, True)


def test_an_upgrade_is_tried_first_where_the_direction_is_unknown(shop):
    for version, code in (("0.3", ""), ("0.4", ""), ("0.8", "def spin(): pass")):
        shop.release("gadget", version, code)
    shop.install("gadget==0.4")
    shop.plug_in("spinner", "from gadget import spin", "gadget")
    shop.fail()
    assert "Plan 1. Upgrade gadget" in shop.fix("--yes").stdout
    assert shop.versions() == {"gadget": "0.8"}


@pytest.mark.parametrize(("version", "is_taken_back"), [("2.0", True), ("1.1", False)])
def test_with_nothing_to_check_only_an_update_to_another_series_is_taken_back(shop, version, is_taken_back):
    shop.release("gadget", "1.0", "def spin(): return ''")
    shop.release("gadget", version, "def spin(): return []")
    shop.install("gadget==1.0")
    assert shop.run("import gadget\ngadget.spin().strip()").returncode == 0
    shop.install(f"gadget=={version}")
    console = shop.fail()
    assert "gadget==1.0" in console
    assert ("tensortriage fix" in console) == is_taken_back
    assert ("could not be checked" in shop.fix("--yes").stdout) == is_taken_back
    assert shop.works() == is_taken_back
