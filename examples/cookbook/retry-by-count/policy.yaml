steps: [retry]
settings: {delay: 1m}
