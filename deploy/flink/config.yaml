# The local cluster's settings. cluster.sh adds its ports and folders.

# Whoever reaches Flink can run code as this user, so everything stays on loopback.
rest.address: 127.0.0.1
rest.bind-address: 127.0.0.1
jobmanager.rpc.address: 127.0.0.1
jobmanager.bind-host: 127.0.0.1
taskmanager.host: 127.0.0.1
taskmanager.bind-host: 127.0.0.1

# Only plans and receipts pass through Flink. The records stay in the Python workers.
jobmanager.memory.process.size: 1600m
taskmanager.memory.process.size: 1728m
taskmanager.memory.jvm-metaspace.size: 512m
jobmanager.memory.jvm-metaspace.size: 512m
taskmanager.numberOfTaskSlots: 1

# Flink retries a batch job only if its cluster says so.
restart-strategy.type: exponential-delay
restart-strategy.exponential-delay.attempts-before-reset-backoff: 3
# A task that is restarted alone may wait for input from a host that has gone silent.
jobmanager.execution.failover-strategy: full

# A dead task manager is noticed when two heartbeats in a row cannot be delivered.
heartbeat.interval: 1s

# The JVMs do little and share their cores with Python, so a quick start beats optimized code.
env.java.opts.jobmanager: -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
env.java.opts.taskmanager: -XX:TieredStopAtLevel=1 -XX:+UseSerialGC
