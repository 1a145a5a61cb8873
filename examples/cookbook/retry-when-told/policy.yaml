steps: [retry]
