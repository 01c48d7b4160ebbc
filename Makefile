VERSION ?= $(shell git describe --always --dirty 2>/dev/null || echo unknown)
KUBELET_CPU_AGENT_TOOLS ?= $(HOME)/.cache/kubelet-cpu-agent
export KUBELET_CPU_AGENT_TOOLS

# Every target compiles with the same settings, so that they share one build cache.
# For the race detector, run: make test CGO_ENABLED=1 TESTFLAGS=-race
CGO_ENABLED ?= 0
export CGO_ENABLED

# Extra flags for go test, as in: make test-e2e TESTFLAGS='-v -run Reboot'
TESTFLAGS ?=

SEEDS ?= 10000

# Another kubelet for the lab, as in: make lab KUBELET=1.29.4
KUBELET ?=

# What "make dist" builds for, and where it puts the results.
ARCHES ?= amd64 arm64
DIST ?= dist
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || echo 0)

# Only what is shipped gets these, because they make Go compile everything again.
BUILDFLAGS ?= -trimpath
BUILD = CGO_ENABLED=0 go build -ldflags '-s -w -X main.version=$(VERSION)'
# The packager is a module of its own, and runs from its directory.
OUT = $(if $(filter /%,$(firstword $(DIST))),,$(CURDIR)/)$(DIST)

# These tests run programs that Go's test cache cannot see, hence -count=1.
ISOLATED_TEST = go test -count=1 -exec "'$(CURDIR)/hack/isolated.sh'"

# The integration tests of "make check". They need no program but those of check-tools.
QUICK_PACKAGES = ./test/integration/agent ./test/integration/nova
QUICK_TESTS = ^Test(Rollout|DaemonWithKubeletsCredential|Controller|View)$$

.DEFAULT_GOAL := build
.PHONY: build dist generate manifests demo check test simulate test-mutations test-integration test-e2e bench lab lab-run lab-copy lint check-generated help modules compile check-tools lab-tools labctl

build: ## Build static binaries into bin/
	$(BUILD) -o bin/ ./cmd/...

dist: build ## Build archives, deb and rpm packages and OCI images into dist/; needs only Go
	mkdir -p '$(OUT)/completions' '$(OUT)/man'
	SOURCE_DATE_EPOCH=$(SOURCE_DATE_EPOCH) go run ./hack/man '$(OUT)/man'
	cd '$(OUT)' && rm -f kubelet-cpu-agent[-_]* nova-workload-controller_*
	set -e; for shell in bash fish zsh; do \
		bin/kubelet-cpu-agent completion $$shell >'$(OUT)'/completions/kubelet-cpu-agent.$$shell; \
	done
	set -e; for arch in $(ARCHES); do \
		GOOS=linux GOARCH=$$arch $(BUILD) $(BUILDFLAGS) -o '$(OUT)'/linux_$$arch/ ./cmd/...; \
		(cd hack/dist && GOOS=linux GOARCH=$$arch $(BUILD) $(BUILDFLAGS) -o '$(OUT)'/linux_$$arch/ ./idle); \
	done
	cd hack/dist && go run . -out '$(OUT)' -version '$(VERSION)' -date $(SOURCE_DATE_EPOCH) $(ARCHES)

generate: ## Make all generated code and manifests anew
	go generate ./...
	$(MAKE) manifests

manifests: ## Refresh the files under deploy/ that are made from others
	hack/prometheusrule.sh >deploy/monitoring/prometheusrule.yaml
	go test ./test/schema -run '^TestTheShippedSchemaIsCurrent$$' -update
	cd deploy && cp config.schema.json daemonset/policy.yaml controller/keep-cpu-sets.yaml nova/in-use.yaml \
		monitoring/podmonitor.yaml monitoring/prometheusrule.yaml monitoring/dashboard.json chart/files/
	cp deploy/controller/*_novaworkloadpolicies.yaml deploy/chart/files/crd.yaml
	cp deploy/nova/rbac.yaml deploy/chart/files/nova.yaml
	cp deploy/nova/unattended/rbac.yaml deploy/chart/files/unattended.yaml
	cp deploy/controller/keep-cpu-sets.yaml examples/nova/

demo: ## Apply the pools to a copy of an example host; needs only Go
	$(BUILD) -o bin/ ./cmd/kubelet-cpu-agent
	rm -rf .cache/demo && mkdir -p .cache && cp -R examples/host .cache/demo
	bin/kubelet-cpu-agent apply --host-root .cache/demo
	@printf '\n.cache/demo/var/lib/kubelet/config.yaml is now:\n\n'
	@cat .cache/demo/var/lib/kubelet/config.yaml

check: ## Run the quick tier, for each commit: lint, unit tests, 40 seeds, and tests against a real API server
	$(MAKE) -j2 compile check-tools
	$(MAKE) lint
	go test $(TESTFLAGS) $$(go list ./... | grep -v '/test/simulation$$')
	cd hack/dist && go test $(TESTFLAGS) ./...
	go test $(TESTFLAGS) ./test/simulation -seeds 40
	$(ISOLATED_TEST) -tags integration -run '$(QUICK_TESTS)' $(TESTFLAGS) $(QUICK_PACKAGES)

test: ## Run the unit tests; needs only Go
	go test $(TESTFLAGS) ./...
	cd hack/dist && go test $(TESTFLAGS) ./...

simulate: ## Run the fleet simulation for SEEDS seeds; 10,000 take nearly two hours on two cores
	go test -count=1 -timeout 0 -run '^TestFleet$$' $(TESTFLAGS) ./test/simulation -seeds $(SEEDS)

test-mutations: ## Put known faults into the agent, and check that the simulation finds each
	go test -count=1 -tags mutations -run '^TestTheSimulationFindsFaults$$' $(TESTFLAGS) ./test/simulation

test-integration: modules ## Test against a real control plane, kubelets' config loaders, Nova and libvirt
	hack/tools.sh integration
	$(ISOLATED_TEST) -tags integration -timeout 20m $(TESTFLAGS) ./test/integration/...
	NOVALAB_DEBIAN=trixie $(ISOLATED_TEST) -tags integration -timeout 20m -run '^Test(Nova|OnlyPools|Handover|Memory)$$' $(TESTFLAGS) \
		./test/integration/novalab ./test/integration/nova

test-e2e: lab-tools ## Test on a real node in a virtual machine
	hack/tools.sh guides
	$(ISOLATED_TEST) -tags integration,e2e -timeout 20m -run '^Test(Guide|Adoption)$$' $(TESTFLAGS) ./test/integration/nova
	$(ISOLATED_TEST) -tags e2e -p 1 -timeout 4h $(TESTFLAGS) ./test/lab/... ./test/e2e/node ./test/e2e/fleet/...

bench: lab-tools ## Measure the programs beside their peers; about half an hour, best on a quiet machine
	hack/tools.sh bench
	mkdir -p .cache && printf '| work | result | beside | target | |\n| --- | --- | --- | --- | --- |\n' >.cache/bench.md
	BENCH_TABLE='$(CURDIR)/.cache/bench.md' $(ISOLATED_TEST) -tags integration,e2e -p 1 -timeout 60m \
		-run '^$$' -bench . -benchtime 1x $(TESTFLAGS) ./test/integration/nova ./test/e2e/node ./test/integration/agent
	@cat .cache/bench.md

lab: build lab-tools labctl ## Boot that node with pools, a pod and an observing agent, and leave it up until Ctrl-C
	$(if $(KUBELET),hack/tools.sh 'kubelet-$(KUBELET)')
	go test -c -tags lab -o .cache/lab.test ./test/lab
	hack/isolated.sh .cache/lab.test -test.run '^TestPlayground$$' -kubelet '$(KUBELET)'

# These reach labctl as they were typed: make expands no $ in them, and no shell reads them here.
unexport CMD FROM TO
lab-run: export LAB_CMD := $(value CMD)
lab-run: labctl ## Run CMD as root on the node of "make lab"
	@.cache/labctl run "$$LAB_CMD"

lab-copy: export LAB_FROM := $(value FROM)
lab-copy: export LAB_TO := $(value TO)
lab-copy: labctl ## Copy the file FROM to the path TO on that node
	@.cache/labctl copy "$$LAB_FROM" "$$LAB_TO"

# The linter's cache holds absolute paths, and gives false findings when two checkouts share it.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/golangci-lint
lint: ## Run golangci-lint on all code and tests
	hack/tools.sh golangci-lint
	'$(KUBELET_CPU_AGENT_TOOLS)/bin/golangci-lint' run
	cd hack/dist && '$(KUBELET_CPU_AGENT_TOOLS)/bin/golangci-lint' run

check-generated: ## Fail if "make generate" would change a file
	hack/generated.sh

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-18s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# Isolated tests build binaries, and have no network to fetch modules with.
modules:
	go mod download
	cd hack/dist && go mod download

compile: modules
	go build ./...

check-tools:
	hack/tools.sh check

lab-tools: modules
	hack/tools.sh lab
	hack/rootfs.sh

labctl:
	@go build -o .cache/labctl ./test/lab/labctl
