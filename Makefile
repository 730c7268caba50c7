GOLANGCI_VERSION := v2.15.0
RABBITMQ_VERSION := 4.2.5
GOLANGCI         := bin/golangci-lint
NODE_MODULES     := integration/node_modules/.package-lock.json dashboards/console/node_modules/.package-lock.json

# flag passes a variable on, if it is set.
flag = $(if $2,--$1 $2)

.PHONY: build dist check-install run cluster quick test jms differential modules rabbitmq bench chaos sabotage lint acceptance console plugin help

build: ## build bin/sluice
	CGO_ENABLED=0 go build -trimpath -pgo deploy/cpu.pgo -o bin/sluice ./cmd/sluice

dist: ## build archives for Linux and macOS, and Debian packages, into dist/; PLATFORMS=linux/amd64 builds fewer
	deploy/dist $(PLATFORMS)

check-install: ## try both forms of `go install` on the last commit
	.ci/go-install

run: build ## run the broker with its history; pass flags in ARGS
	bin/sluice up $(ARGS)

cluster: build ## run three nodes, a gateway and the collector on this machine
	deploy/local-cluster

# This lists the packages that have tests.
TESTED := go list -f '{{if or .TestGoFiles .XTestGoFiles}}{{.ImportPath}}{{end}}' ./...

# These packages run the binary, ClickHouse or a browser, or simulate thousands of crashes.
SLOW := /(integration|docs|deploy|grafana-plugin)(/|$$)|/(collector|chconn|chdb|history|sqlhttp|charts|simulation|powerloss)$$

# The other packages wait more than they compute, so many run at once.
quick: ## run the tests that need only Go, in about a minute; those of unchanged packages are cached
	@go test -p 16 $$($(TESTED) | grep -Ev '$(SLOW)')

# These packages run without the race detector, which would multiply their time. They test code that has one goroutine,
# or drive the binary, which the tests in ./integration run with the detector.
PLAIN := /(dispatch|simulation|deploy/bench|docs/examples|grafana-plugin|integration/.*)$$

# Nothing is cached, because the integration tests build the binary themselves, out of the test cache's sight.
# The reverse order starts ./integration early, as it takes the longest.
test: modules ## run every test, most of them with the race detector
	@go test -count=1 -timeout 15m $$($(TESTED) | grep -E '$(PLAIN)' | grep -v /differential)
	@go test -race -count=1 -timeout 20m $$($(TESTED) | grep -Ev '$(PLAIN)' | sort -r)
	@$(MAKE) --silent differential

jms: ## run Java programs that are written for ActiveMQ while Sluice's processes are killed; RUN=Spring runs fewer
	go test -count=1 -timeout 15m -run '$(RUN)' ./integration/jms

# This suite runs alone, since it starts two peers and a dozen other processes. The filter leaves what was skipped, and why.
differential: SHELL := bash -o pipefail
differential: $(NODE_MODULES) ## compare Sluice with ActiveMQ and RabbitMQ through real clients; RUN=ActiveMQ/topics runs fewer
	go test -count=1 -timeout 20m -v -run '$(RUN)' ./integration/differential | grep -v -e '^=== ' -e '^ *--- PASS: .*/'

modules: $(NODE_MODULES) ## install the npm packages that the tests and the linters need
	@$(MAKE) --silent -C grafana-plugin modules

rabbitmq: bin/rabbitmq ## install RabbitMQ, for the differential suite, from conda-forge with micromamba

bin/rabbitmq:
	micromamba create -q -y -p "$(CURDIR)/$@" -c conda-forge rabbitmq-server=$(RABBITMQ_VERSION)

bench: build ## measure Sluice beside the peers that are installed; see docs/benchmarking.md for TOPOLOGY and the rest
	go build -o bin/bench ./deploy/bench
	@bin/bench $(call flag,topology,$(TOPOLOGY)) $(call flag,scenarios,$(SCENARIOS)) $(call flag,beside,$(PEERS)) \
		$(call flag,beside,$(ROUTES)) $(call flag,rabbitmq,$(RABBITMQ)) $(call flag,data,$(DATA)) $(call flag,cpus,$(CPUS)) \
		$(call flag,protocols,$(PROTOCOLS)) $(call flag,runs,$(RUNS)) $(call flag,jvm-warm-up,$(JVM_WARM_UP)) \
		$(call flag,warm-up,$(WARM_UP)) $(call flag,duration,$(DURATION)) $(ARGS)

chaos: ## put a real cluster through FAULTS faults (default 50), and check what its clients saw; repeat with SEED
	go test -count=1 -v -timeout 0 -run UnderFaults ./integration/chaos -faults $(or $(FAULTS),50) -seed $(or $(SEED),0)

sabotage: ## show that the reliability tests fail without fsync, and without dedup
	integration/chaos/sabotage

lint: $(GOLANGCI)-$(GOLANGCI_VERSION) $(NODE_MODULES) ## check the Go and the TypeScript
	$(GOLANGCI) run
	go vet ./...
	cd integration && npx --no-install tsc --noEmit
	cd dashboards/console && npm run --silent lint
	$(MAKE) -C grafana-plugin lint

console: $(NODE_MODULES) ## rebuild the console's committed bundle after a change to its source
	cd dashboards/console && npm run --silent build

acceptance: build $(NODE_MODULES) ## run the pytest suites in the folder SUITES against a node, a cluster's gateway and a follower
	.ci/acceptance $(SUITES) $(ROUTES)

plugin: ## build the Grafana data source, bin/sluicemq-sluice-datasource.zip
	$(MAKE) -C grafana-plugin zip

help: ## list these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / {printf "make %-14s %s\n", $$1, $$2}' Makefile

$(GOLANGCI)-$(GOLANGCI_VERSION):
	GOBIN="$(CURDIR)/bin" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_VERSION)
	@touch $@

$(NODE_MODULES): %/node_modules/.package-lock.json: %/package-lock.json
	cd $* && npm ci --no-audit --no-fund --loglevel=error
