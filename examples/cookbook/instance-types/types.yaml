types: [t3.micro, t3.small]
