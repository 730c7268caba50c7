# Builds the drivers that need it. The tests run this themselves.
all: build/node.js

build/node.js: drivers/node.ts
	../node_modules/.bin/tsc --noCheck --esModuleInterop --target ES2022 --module CommonJS --outDir build $<
