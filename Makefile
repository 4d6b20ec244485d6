# A model experiment, with a file for each stage, and the project's own tasks.
#
#   make demo                                the synthetic sample data
#   make demo DATA=/data/casia-b             your own folder, archive or manifest
#   make demo FIT_OPTIONS='--method lda'     runs again only what the change affects

DATA ?= sample_data
OUT ?= out
TEMPLATE_OPTIONS ?=
FIT_OPTIONS ?=
EVALUATE_OPTIONS ?=

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Name an installed gaitcli here to do without the environment.
GAITCLI ?= $(BIN)/gaitcli
INSTALLED := $(filter $(BIN)/gaitcli,$(GAITCLI))

.PHONY: demo test test-real lint docs bench results clean FORCE
.DELETE_ON_ERROR:

demo: $(OUT)/results.h5 $(OUT)/report.html
	@if [ "$(DATA)" = sample_data ]; then echo; \
	echo "sample_data is synthetic: drawn walkers in folders that are named like CASIA-B's."; \
	echo "Its rates show that gaitcli works, and say nothing about real people."; fi
	@echo; echo "The report is $(OUT)/report.html"
	@echo; $(GAITCLI) evaluate $(OUT)/results.h5 --tables rates

$(OUT)/templates.h5: $(OUT)/templates.options
	$(GAITCLI) templates "$(DATA)" $(TEMPLATE_OPTIONS) --update -o $@

$(OUT)/model.h5: $(OUT)/templates.h5 $(OUT)/fit.options
	$(GAITCLI) fit $< $(FIT_OPTIONS) -o $@

$(OUT)/features.h5: $(OUT)/templates.h5 $(OUT)/model.h5
	$(GAITCLI) project $< --model $(OUT)/model.h5 -o $@

# A protocol that refits in every fold has no use for one model, and starts from the templates.
$(OUT)/results.h5: $(OUT)/features.h5 $(OUT)/evaluate.options
	@if $(GAITCLI) info $< | grep -q '^  refits  *yes'; \
	then set -- $(OUT)/templates.h5 $(FIT_OPTIONS); else set -- $<; fi; \
	set -x; $(GAITCLI) evaluate "$$@" $(EVALUATE_OPTIONS) --quiet -o $@

$(OUT)/report.html: $(OUT)/results.h5 $(OUT)/templates.h5
	$(GAITCLI) evaluate $< --pictures $(OUT)/templates.h5 --quiet --report $@

# Each .options file changes when its stage's options do, or gaitcli, or the files below DATA.
# A manifest, protocol or list may name further files, so a stage that reads one always runs.
export options_templates = $(DATA) $(TEMPLATE_OPTIONS)
export options_fit = $(FIT_OPTIONS)
export options_evaluate = $(EVALUATE_OPTIONS)
watch_templates = $(if $(filter %.csv %.tsv %.txt %.CSV %.TSV %.TXT,$(DATA)),touch $@, \
	$(GAITCLI) --version; find -L "$(DATA)" -type f -exec ls -lnL {} + 2>/dev/null | cksum; \
	find -L "$(DATA)" -newer $(OUT)/templates.h5 2>/dev/null | grep -q . && touch $@)
$(OUT)/templates.options $(OUT)/fit.options $(OUT)/evaluate.options: $(OUT)/%.options: FORCE | $(INSTALLED)
	@mkdir -p $(OUT)
	@case "$$options_$*" in *@*|*.toml*|*.TOML*) touch $@;; esac
	@{ printf '%s\n' "$$options_$*"; $(or $(watch_$*),true); } > $@.new; \
	if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

$(BIN)/gaitcli: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q gaitcli
	@touch $@

$(BIN)/pytest: $(BIN)/gaitcli
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $(BIN)/gaitcli $@

test: $(BIN)/pytest
	$(BIN)/pytest -n auto

# The tests on the public data sets, in the folder that GAITCLI_DATA names.
test-real: $(BIN)/pytest
	$(BIN)/pytest -n auto -m real

docs: $(BIN)/pytest
	$(BIN)/python docs/generate.py

lint: $(BIN)/pytest
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Both read the public data sets from the folder that GAITCLI_DATA names.
bench: $(BIN)/pytest
	$(BIN)/python -m compileall -q gaitcli
	$(BIN)/python -m benchmarks.speed $(OUT)/bench $(BENCH_OPTIONS)
	$(if $(BENCH_OPTIONS),,$(BIN)/python -m benchmarks.video $(OUT)/bench)

results: $(BIN)/pytest
	$(BIN)/python -m benchmarks.accuracy $(OUT)/accuracy docs/results.md

clean:
	rm -f $(addprefix $(OUT)/,templates.h5 model.h5 features.h5 results.h5 report.html *.options)
