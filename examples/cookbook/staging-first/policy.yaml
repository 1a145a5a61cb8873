steps: [review]
