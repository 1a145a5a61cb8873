steps: [review]
timeZones: [Europe/Berlin]
