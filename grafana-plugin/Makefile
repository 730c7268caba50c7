ID        := sluicemq-sluice-datasource
FOLDER    := ../bin/$(ID)
PLATFORMS ?= linux_$(shell go env GOARCH)
MODULES   := node_modules/.package-lock.json

.PHONY: zip modules lint test draw

zip: $(MODULES)
	rm -rf $(FOLDER) $(FOLDER).zip
	npx --no-install tsx build.ts $(FOLDER)
	for p in $(PLATFORMS); do \
		GOOS=$${p%_*} GOARCH=$${p#*_} CGO_ENABLED=0 go build -trimpath -ldflags=-s -o $(FOLDER)/gpx_sluice_$$p . || exit; \
	done
	cd ../bin && zip -qr $(ID).zip $(ID)

modules: $(MODULES)

lint: $(MODULES)
	npx --no-install tsc
	npx --no-install tsc -p tsconfig.oldest.json
	npx --no-install oxlint build.ts src browser

test: $(MODULES)
	go test -count=1 ./...

draw: $(MODULES)
	go test -count=1 -run TestDraw . -draw $(abspath ../bin/drawings)

$(MODULES): package-lock.json
	npm ci --no-audit --no-fund --ignore-scripts --loglevel=error
