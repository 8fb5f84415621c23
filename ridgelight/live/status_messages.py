"""Interface text that the live loop displays to the person at the rig."""

STARTING = "Getting ready. Please wait."
READY = "Hold your {instance} in front of the camera."
AWAITING_CLAIM = "Present your badge."
HOLD_STILL = "Hold still."
WITHDRAW = "Take your hand away."
LOCKED_OUT = "Too many failed attempts. Wait {remaining_s:.0f} s."
FAULT = "This station cannot let anybody in just now."
STALLED = "This station is not responding."

BY_OUTCOME = {"match": "Welcome.", "no_match": "This hand is not enrolled."}
NOT_CLAIMED = "This hand does not match the badge."
BY_CLAIM_OUTCOME = BY_OUTCOME | {"no_match": NOT_CLAIMED}
BY_ACCESS = {
    "pending": "Recognized.",
    "granted": "Access granted.",
    "denied": "Access denied.",
    "undelivered": "Recognized, but the door could not be asked to open.",
}
DECISION_TIMEOUT = "That took too long. Try again."

ENROLLMENT_PROMPT = "{instance}, sample {sample_number} of {sample_count}"
WRONG_HAND = "That is your {hand} hand: show your {instance}."
ENROLLED_UNUSABLE = "Stored, but this station needs your {instance}. " + WITHDRAW
WITHDRAW_BY_ENROLLMENT_STATE = {
    "done": f"You are enrolled. {WITHDRAW}",
    "refused": f"This hand could not be enrolled. {WITHDRAW}",
}
