steps: [idle]
