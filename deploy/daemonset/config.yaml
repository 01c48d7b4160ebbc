# With true, the agent changes nothing and only reports what it would do.
observe: true
