# PowerShell completion for clyde. Past the first word, the program itself gives the candidates.
Register-ArgumentCompleter -Native -CommandName clyde -ScriptBlock {
    param($wordToComplete, $commandAst, $cursorPosition)
    # BEGIN the commands, generated from clyde's command-line definitions
    $commands = @(
        "start`tStart a named session"
        "resume`tCarry on with a session"
        "fork`tBranch a session, leaving the original as it is"
        "incognito`tStart a session that leaves nothing on disk, even if it crashes"
        "attach`tShow a live session as it stands. Leaving does not stop it"
        "ps`tList the sessions that are live or have news, those that need you first"
        "board`tWatch and steer all live sessions on one screen"
        "send`tSend a message to a session, waking it in the background if it has no process"
        "answer`tAnswer what a session asks"
        "wait`tWait until sessions have finished or ask, and print the answer or the ask"
        "stop`tStop sessions. clyde resume carries on with a turn that was cut off"
        "explain`tShow the settings that a session would run with, and where each comes from"
        "review`tReview changes, reading only, and print the findings worst first"
        "up`tRun the declared sessions side by side, with nobody to ask"
        "bonnie`tWork on this project's sessions in a browser"
        "list`tList this project's sessions, most recently used first"
        "inspect`tShow a session's settings, context, usage, forks and files"
        "path`tPrint the folder that a session works in, as for cd (clyde path NAME)"
        "rename`tGive a session another name"
        "delete`tDelete sessions and all that is theirs alone. Their forks stay whole"
        "tree`tDraw which sessions were forked from which"
        "log`tPrint a session's conversation, with your messages numbered"
        "search`tFind sessions by what was said or done in them"
        "rewind`tTake a session's files and conversation back to before a message"
        "diff`tShow what a session changed, or how the files of two sessions differ"
        "merge`tBring a fork's file changes and findings into its parent"
        "sync`tRebase a session's work, uncommitted too, onto the branch that its worktree came from"
        "land`tCommit, sync and verify the work of each session, and fast-forward its target"
        "pick`tLand one fork of --try, and delete the others"
        "why`tName the session and message that wrote each line of a file"
        "export`tWrite a session out, to read or to import elsewhere"
        "import`tBring in an exported session, or this project's sessions of another agent"
        "prune`tDelete this project's sessions that have not been used for some time, or whose work has landed"
        "trash`tList, restore or remove the ignored files that went with deleted worktrees"
        "usage`tSum the tokens and money spent, over every project"
        "init`tWrite a commented settings file for this project; nothing needs it first"
        "config`tRead and change settings"
        "profiles`tList the profiles: the built-in presets, yours and the project's"
        "trust`tReview and accept what this project's settings ask for"
        "permissions`tList, test, add or remove permission rules, or judge past calls again"
        "hooks`tList the hooks in force, or copy those of other agents"
        "map`tAsk the code map where things are defined and what depends on them"
        "mcp`tAdd, list and sign in to MCP servers"
        "skills`tList the skills and Markdown commands, each with its origin and state"
        "agents`tList the types of sub-agent, each with its origin and state"
        "plugin`tInstall and manage plugins, or copy those of other agents"
        "scan`tLook through a skill, agent file or plugin for signs of an attack"
        "data`tProfile a data file, or query data files with read-only SQL"
        "check`tRun the project's checkers and tests: Python, Cargo, npm and Go"
        "login`tStore a provider's API key, typed unseen or piped in"
        "logout`tForget stored API keys"
        "models`tList the models that can be used, or get one for this machine"
        "eval`tCheck that models can use tools, and score them on small tasks"
        "setup`tWalk through a model, what you have set up in other agents, and completions"
        "doctor`tCheck the installation, settings, keys, provider, sandbox, store and servers"
        "update`tMove to the newest version, from the release address or git source that this copy came from"
        "completion`tPrint the script that completes commands, flags, sessions, profiles, models and styles"
    )
    # END
    $before = $commandAst.CommandElements |
        Where-Object { $_.Extent.EndOffset -lt $cursorPosition } |
        ForEach-Object { $_.Extent.Text }
    $words = @($before) + $wordToComplete | ForEach-Object { '.' + $_.Trim([char[]]"'`"") }
    $lines = $commands | Where-Object { $words.Count -eq 2 -and $_.StartsWith($wordToComplete) }
    if (-not $lines) { $lines = clyde __complete powershell @words 2>$null }
    $lines | Where-Object { $_ } | ForEach-Object {
        $value, $help = $_ -split "`t", 2
        $text = $value
        if ($value -match '[^\w./:=-]') {
            $text = "'" + [System.Management.Automation.Language.CodeGeneration]::EscapeSingleQuotedStringContent($value) + "'"
        }
        if (-not $help) { $help = $value }
        [System.Management.Automation.CompletionResult]::new($text, $value, 'ParameterValue', $help)
    }
}
