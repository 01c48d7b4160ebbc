tag: "1"
note: first
