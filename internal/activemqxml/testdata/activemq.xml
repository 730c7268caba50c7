<?xml version="1.0" encoding="UTF-8"?>
<beans xmlns="http://www.springframework.org/schema/beans" xmlns:amq="http://activemq.apache.org/schema/core">
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer">
    <property name="locations"><value>file:${activemq.conf}/credentials.properties</value></property>
  </bean>
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="shop" schedulePeriodForDestinationPurge="10000">
    <destinations>
      <queue physicalName="Consumer.billing.VirtualTopic.orders"/>
      <topic physicalName="prices.café"/>
    </destinations>
    <destinationPolicy><policyMap><policyEntries>
      <policyEntry queue=">" gcInactiveDestinations="true" inactiveTimoutBeforeGC="30000" memoryLimit="1mb">
        <deadLetterStrategy><individualDeadLetterStrategy queuePrefix="DLQ."/></deadLetterStrategy>
      </policyEntry>
      <policyEntry queue="audit.>" advisoryForConsumed="true" memoryLimit="64 mb">
        <pendingQueuePolicy><vmQueueCursor/></pendingQueuePolicy>
      </policyEntry>
      <policyEntry topic="prices.>">
        <subscriptionRecoveryPolicy><fixedCountSubscriptionRecoveryPolicy maximumSize="5"/></subscriptionRecoveryPolicy>
      </policyEntry>
      <!-- <policyEntry topic="old.>" advisoryForConsumed="true"/> -->
    </policyEntries></policyMap></destinationPolicy>
    <destinationInterceptors><virtualDestinationInterceptor><virtualDestinations>
      <compositeQueue name="orders">
        <forwardTo>
          <queue physicalName="orders.all"/>
          <filteredDestination selector="region = 'eu;uk' AND total &gt; 100" topic="orders.large"/>
        </forwardTo>
      </compositeQueue>
    </virtualDestinations></virtualDestinationInterceptor></destinationInterceptors>
    <networkConnectors><networkConnector uri="static:(tcp://other:61616)" userName="bridge" password="bridge-secret"/></networkConnectors>
    <plugins>
      <redeliveryPlugin><redeliveryPolicyMap><redeliveryPolicyMap>
        <defaultEntry><redeliveryPolicy maximumRedeliveries="4" initialRedeliveryDelay="5000" redeliveryDelay="5000"/></defaultEntry>
      </redeliveryPolicyMap></redeliveryPolicyMap></redeliveryPlugin>
      <simpleAuthenticationPlugin><users>
        <authenticationUser username="system" password="${system.password}" groups="admins"/>
      </users></simpleAuthenticationPlugin>
      <jaasAuthenticationPlugin configuration="activemq"/>
      <authorizationPlugin><map><authorizationMap><authorizationEntries>
        <authorizationEntry queue=">" read="admins" write="admins" admin="admins"/>
        <authorizationEntry topic=">" read="admins" write="admins" admin="admins"/>
        <authorizationEntry queue="orders,orders.>" read="admins" write="admins, shops"/>
        <authorizationEntry topic="prices.>" read="*"/>
      </authorizationEntries></authorizationMap></map></authorizationPlugin>
    </plugins>
    <transportConnectors>
      <transportConnector name="openwire" uri="nio://0.0.0.0:${openwire.port:61617}?wireFormat.maxFrameSize=10485760"/>
      <amq:transportConnector name="stomp" uri="stomp+nio://0.0.0.0:61613"/>
      <transportConnector name="mqtt" uri="mqtt://0.0.0.0:1883"/>
    </transportConnectors>
  </broker>
</beans>
