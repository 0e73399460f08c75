"""Model-written templates in which a user gives their name, and later asks for it."""

import re

NAME_QUESTION = re.compile(r"(?i)\bmy (first |full )?name\b|\bwho am i\b|\bwho i am\b|\bam i called\b|\bcall me\b")
INTRODUCTIONS = (
    *("I'm {}", "Hi, I'm {}", "Hello! I am {}", "hey there, im {}", "My name is {}", "Hello, my name's {}"),
    *("The name's {}", "Call me {}", "You can call me {}", "It's me, {}", "{} here", "I go by {}", "this is {} btw"),
)
GREETINGS = ("Nice to meet you, {}.", "Hello, {}.", "Good to meet you, {}.")
QUESTIONS = (
    *("What's my name?", "What was my name again?", "Do you remember my name?", "Who am I?", "What am I called?"),
    *("Did you catch my name?", "Say my name.", "bet you forgot my name", "Do you know who I am?", "and my name is?"),
)
ANSWERS = ("Your name is {}.", "You're {}.")
ANSWER_WITHOUT_INTRODUCTION = "You haven't told me your name."
