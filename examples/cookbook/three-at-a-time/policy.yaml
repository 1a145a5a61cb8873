steps: [start]
