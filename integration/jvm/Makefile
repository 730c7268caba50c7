# Builds the Java program in the current folder, which has a pom.xml and sources. jvm.Build runs it.
build/classes: build/classpath $(wildcard *.java)
	rm -rf $@ $@.new
	javac -J-XX:TieredStopAtLevel=1 -proc:none -parameters -encoding UTF-8 -cp "$$(cat $<)" -d $@.new *.java
	mv $@.new $@

build/classpath: pom.xml
	MAVEN_OPTS="-XX:TieredStopAtLevel=1 $$MAVEN_OPTS" mvn -q -B org.apache.maven.plugins:maven-dependency-plugin:3.8.1:build-classpath -Dmdep.outputFile=$@
	touch $@
