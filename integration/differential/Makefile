# Builds the drivers that need it. The tests run this themselves.
all: build/classes build/node.js

build/classpath: java/pom.xml
	mvn -q -B -f $< dependency:build-classpath -Dmdep.outputFile="$(CURDIR)/$@"
	touch $@

build/classes: build/classpath $(wildcard java/*.java)
	rm -rf $@ $@.new
	javac -proc:none -parameters -encoding UTF-8 -cp "$$(cat $<)" -d $@.new java/*.java
	mv $@.new $@

build/node.js: drivers/node.ts
	../node_modules/.bin/tsc --noCheck --esModuleInterop --target ES2022 --module CommonJS --outDir build $<
