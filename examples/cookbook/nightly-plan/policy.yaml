steps: [idle]
timeZones: [America/New_York]
