<?xml version="1.0" encoding="UTF-8"?>
<!-- Warnings, and what workers print. TorchServe's default writes 3 kB for every request. -->
<Configuration>
  <Appenders>
    <Console name="console" target="SYSTEM_OUT">
      <PatternLayout pattern="%d{ISO8601} %p [%t] %m%n"/>
    </Console>
  </Appenders>
  <Loggers>
    <!-- At info: a worker's load errors arrive at this level. -->
    <Logger name="MODEL_LOG" level="info"/>
    <Logger name="io.netty" level="error"/>
    <Root level="warn">
      <AppenderRef ref="console"/>
    </Root>
  </Loggers>
</Configuration>
