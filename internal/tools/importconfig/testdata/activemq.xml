<?xml version="1.0" encoding="UTF-8"?>
<beans xmlns="http://www.springframework.org/schema/beans" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"
       xsi:schemaLocation="http://www.springframework.org/schema/beans http://www.springframework.org/schema/beans/spring-beans.xsd
                           http://activemq.apache.org/schema/core http://activemq.apache.org/schema/core/activemq-core.xsd">
  <bean class="org.springframework.beans.factory.config.PropertyPlaceholderConfigurer">
    <property name="locations"><value>file:${activemq.conf}/credentials.properties</value></property>
  </bean>

  <!-- The café's broker. -->
  <broker xmlns="http://activemq.apache.org/schema/core" brokerName="café" dataDirectory="${activemq.data}"
          schedulerSupport="true" schedulePeriodForDestinationPurge="10000" offlineDurableSubscriberTimeout="86400000">
    <destinationInterceptors>
      <virtualDestinationInterceptor>
        <virtualDestinations>
          <virtualTopic name="events.&gt;" prefix="Team.*." selectorAware="false"/>
          <compositeQueue name="orders.in" forwardOnly="false">
            <forwardTo>
              <topic physicalName="orders.seen"/>
              <filteredDestination queue="orders.large" selector="amount &gt; 100"/>
            </forwardTo>
          </compositeQueue>
        </virtualDestinations>
      </virtualDestinationInterceptor>
    </destinationInterceptors>
    <destinations><queue physicalName="Team.kitchen.events.orders"/></destinations>
    <destinationPolicy>
      <policyMap>
        <policyEntries>
          <policyEntry queue="&gt;" prioritizedMessages="true" gcInactiveDestinations="true" memoryLimit="8mb">
            <deadLetterStrategy><individualDeadLetterStrategy queuePrefix="DLQ." processExpired="false"/></deadLetterStrategy>
          </policyEntry>
          <policyEntry queue="orders.&gt;" usePrefetchExtension="false"/>
          <policyEntry queue="audit, audit.old">
            <deadLetterStrategy>
              <sharedDeadLetterStrategy processNonPersistent="true">
                <deadLetterQueue><queue physicalName="audit.failed"/></deadLetterQueue>
              </sharedDeadLetterStrategy>
            </deadLetterStrategy>
          </policyEntry>
          <policyEntry topic="prices.*" alwaysRetroactive="true">
            <deadLetterStrategy><discarding/></deadLetterStrategy>
            <subscriptionRecoveryPolicy><lastImageSubscriptionRecoveryPolicy/></subscriptionRecoveryPolicy>
          </policyEntry>
        </policyEntries>
      </policyMap>
    </destinationPolicy>
    <persistenceAdapter><kahaDB directory="${activemq.data}/kahadb"/></persistenceAdapter>
    <plugins>
      <redeliveryPlugin>
        <redeliveryPolicyMap>
          <redeliveryPolicyMap>
            <redeliveryPolicyEntries>
              <redeliveryPolicy queue="orders.&gt;" maximumRedeliveries="4" initialRedeliveryDelay="500"
                                useExponentialBackOff="true" backOffMultiplier="2" maximumRedeliveryDelay="60000"/>
            </redeliveryPolicyEntries>
          </redeliveryPolicyMap>
        </redeliveryPolicyMap>
      </redeliveryPlugin>
      <simpleAuthenticationPlugin anonymousAccessAllowed="true" anonymousGroup="guests">
        <users>
          <authenticationUser username="shop" password="${shop.password}" groups="shops, anonymous"/>
        </users>
      </simpleAuthenticationPlugin>
      <authorizationPlugin>
        <map>
          <authorizationMap>
            <authorizationEntries>
              <authorizationEntry queue="orders.&gt;" write="shops" read="kitchen" admin="shops"/>
              <authorizationEntry queue="tips" write="anonymous" admin="*"/>
              <authorizationEntry topic="prices.*" read="guests,shops" admin="*"/>
              <authorizationEntry topic="ActiveMQ.Advisory.&gt;" read="*" write="*" admin="*"/>
            </authorizationEntries>
          </authorizationMap>
        </map>
      </authorizationPlugin>
    </plugins>
    <systemUsage>
      <systemUsage sendFailIfNoSpaceAfterTimeout="3000">
        <memoryUsage><memoryUsage limit="1 gb"/></memoryUsage>
        <storeUsage><storeUsage limit="1 gb"/></storeUsage>
      </systemUsage>
    </systemUsage>
    <transportConnectors>
      <transportConnector name="openwire" uri="nio://127.0.0.1:0?maximumConnections=300&amp;wireFormat.maxFrameSize=10485760"/>
      <transportConnector name="stomp" uri="stomp://127.0.0.1:0?maximumConnections=200&amp;wireFormat.maxFrameSize=1048576"/>
      <transportConnector name="mqtt" uri="mqtt://127.0.0.1:0?maximumConnections=100&amp;wireFormat.maxFrameSize=65536"/>
    </transportConnectors>
  </broker>
</beans>
