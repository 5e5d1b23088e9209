PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/pip install --quiet --constraint constraints.txt --editable

.PHONY: demo docs test benchmark browser broker pytest types installs

demo: .venv/product
	$(BIN)/shieldcast demo demo-drive

docs: .venv/docs
	$(BIN)/mkdocs build --strict

test: .venv/dev browser broker
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/python -m compileall -q src
	$(MAKE) --no-print-directory --jobs 3 pytest types installs

# Each test worker has one core, so more threads would only wait for one another.
# COVERAGE=--cov also holds the tests to the floor in pyproject.toml, and takes a quarter longer.
pytest:
	OMP_NUM_THREADS=1 $(BIN)/pytest $(COVERAGE) --numprocesses 2 --dist loadfile

# These two give way to the tests, and so run while those wait for servers and browsers.
types:
	nice $(BIN)/mypy

installs:
	nice $(BIN)/python .ci/installed.py

benchmark: .venv/peers
	$(BIN)/python benchmarks/accuracy.py
	$(BIN)/python benchmarks/uplift.py
	$(BIN)/python benchmarks/real_ground.py
	$(BIN)/python benchmarks/steering.py
	$(BIN)/python benchmarks/jack_layout.py
	$(BIN)/python benchmarks/campaign.py
	$(BIN)/python benchmarks/campaign.py --sound
	$(BIN)/python benchmarks/fleet.py
	$(BIN)/python benchmarks/commands.py
	$(BIN)/python benchmarks/scale.py
	$(BIN)/python benchmarks/live.py
	$(BIN)/python benchmarks/serve.py
	$(BIN)/python benchmarks/networks.py zj
	$(BIN)/python benchmarks/network_speed.py

# The report is tested in a real browser: the system's Chromium, or else Playwright's own.
browser: .venv/dev
	@command -v chromium >/dev/null \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium; } \
		|| $(BIN)/playwright install chromium

# The MQTT source is tested against a real broker.
broker:
	@command -v mosquitto >/dev/null || test -x /usr/sbin/mosquitto \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq mosquitto; } \
		|| echo "Install mosquitto, or the MQTT tests will be skipped."

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/product: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) .
	touch $@

.venv/dev .venv/docs .venv/peers: .venv/%: pyproject.toml constraints.txt | $(BIN)/pip
	$(INSTALL) ".[$*]"
	touch $@
