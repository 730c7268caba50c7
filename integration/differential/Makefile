# Builds the drivers that need it. The tests run this themselves.

# ActiveMQ 5's client has the package javax.jms, so it gets its own copy of the sources that need neither Qpid JMS nor Spring.
JAVAX := Driver JmsClient Network Scenario JmsScenario $(addsuffix Scenarios,Jms OpenWire Advisory Xa Failover)

all: build/node.js build/javax/pom.xml $(JAVAX:%=build/javax/%.java)

build/node.js: drivers/node.ts
	../node_modules/.bin/tsc --noCheck --esModuleInterop --target ES2022 --module CommonJS --outDir build $<

build/javax/pom.xml: java/pom-javax.xml
	mkdir -p $(@D)
	cp $< $@

build/javax/%.java: java/%.java | build/javax/pom.xml
	sed 's/jakarta\.jms/javax.jms/' $< >$@
